"""All that the program, the rules, the agents and the command share. It imports none of them."""
