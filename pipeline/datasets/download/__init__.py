"""Downloads of sources: archives, tables of files and Xeno-canto."""
