"""Jobs for a sick store."""
