"""The programs that run on machines. The bake copies them with core/names.py, and they import nothing else of ours."""
