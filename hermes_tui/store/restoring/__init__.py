"""Bringing sessions back from cold storage, into their own store or a new one."""
