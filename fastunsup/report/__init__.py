"""Charts, pictures and the HTML page that shows them."""
