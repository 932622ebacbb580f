"""Tools for working on Playbus itself. They are not part of the package."""
