"""Opening an audit: the request, the data, the models, the folder and every checked guess."""
