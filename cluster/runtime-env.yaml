# ray job submit --runtime-env cluster/runtime-env.yaml -- python search/lens_grid.py ...
# The nodes' image has the dependencies, and the nodes' role gives access to the bucket.
# Put no keys here: Ray shows a job's runtime env to all who can see the job.
working_dir: .
excludes: [".?*", "docs", "mlflow.db*", "mlruns", "runs", "tests"]
env_vars:
  MLFLOW_DISABLE_TELEMETRY: "true"
  RAY_JOB_STOP_WAIT_TIME_S: "60" # Time to bring MLflow up to date. Ray would kill it after 3 s.
