"""The one reading of an engine's resources: machines, their user data and networks, and the clusters that they form."""
