"""What is done with a model: training, predicting, evaluating, calibrating and exporting."""
