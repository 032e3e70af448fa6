"""The review page. assets/ has its HTML, CSS and JavaScript."""
