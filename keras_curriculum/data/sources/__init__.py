"""Where examples come from: each source gives stable row numbers, and reads by them."""
