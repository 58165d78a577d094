"""Other formats, in and out. Only this part imports a plugin or another format's library."""
