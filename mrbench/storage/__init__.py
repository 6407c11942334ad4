"""Where tables' files are kept, and how they are listed, identified and read in splits."""
