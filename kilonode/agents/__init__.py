"""The programs that run on machines. The bake copies them, so they import only each other and Debian's packages."""
