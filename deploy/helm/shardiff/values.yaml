# The two tables, and the key: a column, a list of columns, or nothing to compare whole rows.
source: ""
target: ""
key: []

# Compares many tables, as `shardiff suite` does: the source and the target are then databases, buckets or catalogs.
suite:
  enabled: false
  # The text of a suite file, as from --set-file suite.file=shop.toml. It turns the suite on, and may name the two sides.
  # It is kept in a ConfigMap, so no secret belongs here.
  file: ""

# Where workers exchange data: a URL, or a path on a volume that every pod mounts.
staging: ""

# Any option of `shardiff coordinator` or `suite`, by its name. true gives a flag, a list repeats the option, and a map
# gives NAME=VALUE for each entry. No secret belongs here.
#   where: "country = 'DE'"
#   ignore: [loaded_at]
#   tolerance: {price: "0.01"}
#   html: s3://reports/orders.html
options: {}

# Whether "different" fails the coordinator's Job. Either way the diff is not run again.
failOnDifferent: true

# Names of Secrets. An entry KEY becomes the variable SHARDIFF_SOURCE_KEY (or TARGET, STAGING) in every pod: for example
# ACCESS_KEY_ID, SECRET_ACCESS_KEY, ENDPOINT or PASSWORD. Outputs are written with the staging credentials.
credentials:
  source: ""
  target: ""
  staging: ""

image:
  repository: shardiff
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The token that workers show the coordinator. One is generated unless a Secret is named.
token:
  existingSecret: ""
  key: token

# A Secret with tls.crt, tls.key and ca.crt, for the name of the coordinator's Service.
tls:
  existingSecret: ""

# For workload identity, annotate the account or name your own.
serviceAccount:
  create: true
  name: ""
  annotations: {}

# Lets only this release's workers reach its coordinator.
networkPolicy:
  enabled: true
  # The peers that may read metrics. Empty means any.
  metricsFrom: []

# Prometheus text on port 9090 of every pod.
metrics:
  enabled: false

log:
  format: text
  level: info

coordinator:
  resources:
    requests: {cpu: 500m}
    limits: {memory: 1Gi}
  # Crashes after which the Job fails. Evictions are not counted.
  backoffLimit: 3
  nodeSelector: {}
  tolerations: []
  affinity: {}

worker:
  count: 3
  # A worker takes its memory from the limit, and its threads from the CPU limit or else the request.
  resources:
    requests: {cpu: "2"}
    limits: {memory: 2Gi}
  # How long a worker waits for a coordinator, before it ends and is replaced.
  connectTimeout: 5min
  # Crashes and such waits after which one worker is no longer replaced. Evictions are not counted.
  backoffLimit: 6
  nodeSelector: {}
  tolerations: []
  affinity: {}

# The volume at /tmp, where a pod spills: any volume source. Empty means an emptyDir.
spill: {}

# For both Jobs.
activeDeadlineSeconds: null
ttlSecondsAfterFinished: null

# For every pod.
env: []
envFrom: []
volumes: []
volumeMounts: []
podLabels: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
