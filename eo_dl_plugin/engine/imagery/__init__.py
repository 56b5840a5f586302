"""Reading and writing rasters, and where their pixels lie on the ground."""
