{{- define "shardiff.worker.args" }}
- --coordinator={{ ternary "http" "https" (empty .Values.tls.existingSecret) }}://{{ include "shardiff.name" . }}-coordinator:7311
{{- if .Values.tls.existingSecret }}
- --tls-ca=/etc/shardiff/tls/ca.crt
{{- end }}
{{- include "shardiff.options" (dict "connect-timeout" .Values.worker.connectTimeout) }}
{{- if or .Values.worker.resources.limits.cpu (.Values.worker.resources.requests).cpu }}
- --threads=$(CPUS)
{{- end }}
{{- end }}

{{- define "shardiff.worker.env" }}
# Rounded up. Without a CPU limit, the process itself would see every core of the node.
- name: CPUS
  valueFrom:
    resourceFieldRef: {resource: {{ ternary "requests.cpu" "limits.cpu" (empty .Values.worker.resources.limits.cpu) }}}
{{- end -}}

apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "shardiff.name" . }}-worker
  labels: {{- include "shardiff.labels" . | nindent 4 }}
spec:
  completionMode: Indexed
  completions: {{ .Values.worker.count | int64 }}
  parallelism: {{ .Values.worker.count | int64 }}
  # A worker exits 0 only when the run has ended. That also ends the pods that were too late to join.
  successPolicy:
    rules: [{succeededCount: 1}]
  backoffLimitPerIndex: {{ .Values.worker.backoffLimit | int64 }}
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: Ignore
        onExitCodes: {containerName: worker, operator: In, values: [143]}
      # Exit 2 counts like a crash: the coordinator that the worker gave up on may yet come back.
  {{- include "shardiff.job" (dict "root" . "role" "worker" "args" (include "shardiff.worker.args" .) "env" (include "shardiff.worker.env" .)) | trim | nindent 2 }}
