apiVersion: v2
name: shardiff
description: Runs one exact diff of two tables, as a coordinator Job and a worker Job
type: application
version: 0.1.0
appVersion: 0.1.0
# For a Job's success policy.
kubeVersion: ">=1.31.0-0"
