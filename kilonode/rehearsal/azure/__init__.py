"""Stand-ins for Azure's network, load balancer, instance metadata, Key Vault and blob storage."""
