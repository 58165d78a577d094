"""Trees to and from a msgpack document and buffers. Nothing here touches a file."""
