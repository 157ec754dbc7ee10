"""The browser. Workers fetch frozen values from the layers below, and screens draw them."""
