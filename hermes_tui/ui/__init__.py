"""The browser. Screens ask the layers below for frozen values and draw them; workers fetch, and nothing blocks."""
