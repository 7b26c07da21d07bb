"""From a recipe and its data to a model and its report."""
