"""The namespaces and the cgroups that hold a rehearsal, and what it needs of its host."""
