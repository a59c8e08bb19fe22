"""Object stores: `s3://` and `gs://` names that can stand wherever a file's name can."""
