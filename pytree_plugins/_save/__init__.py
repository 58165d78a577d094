"""From a live tree to a document and its buffers, and from those to a file."""
