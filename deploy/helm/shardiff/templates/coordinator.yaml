{{- define "shardiff.coordinator.args" }}
- --listen=:7311
- --run-id=$(RUN_ID)
- --summary=/dev/termination-log
{{- if .Values.tls.existingSecret }}
- --tls-cert=/etc/shardiff/tls/tls.crt
- --tls-key=/etc/shardiff/tls/tls.key
{{- end }}
{{- include "shardiff.options" (dict "staging" .Values.staging "key" (.Values.key | default list) "exit-zero" (not .Values.failOnDifferent)) }}
{{- include "shardiff.options" .Values.options }}
{{- if (.Values.suite).file }}
- --config=/etc/shardiff/suite/suite.toml
{{- end }}
{{- if .Values.source }}
- "--"
- {{ include "shardiff.argument" .Values.source }}
- {{ include "shardiff.argument" .Values.target }}
{{- end }}
{{- end }}

{{- define "shardiff.coordinator.env" }}
# The same in every pod of this Job, so that a new pod resumes, and another in the next Job of this name.
- name: RUN_ID
  valueFrom:
    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']"}
{{- end }}

{{- /* The kubelet's gRPC probe speaks no TLS. */}}
{{- $probe := dict (ternary "grpc" "tcpSocket" (empty .Values.tls.existingSecret)) (dict "port" 7311) "periodSeconds" 2 "timeoutSeconds" 5 -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "shardiff.name" . }}-coordinator
  labels: {{- include "shardiff.labels" . | nindent 4 }}
spec:
  backoffLimit: {{ .Values.coordinator.backoffLimit | int64 }}
  podFailurePolicy:
    rules:
      # "Different" and "could not compare" are final.
      - action: FailJob
        onExitCodes: {containerName: coordinator, operator: In, values: [1, 2]}
      # Suspended by SIGTERM, or lost with its node.
      - action: Ignore
        onExitCodes: {containerName: coordinator, operator: In, values: [143]}
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  {{- include "shardiff.job" (dict "root" . "role" "coordinator" "args" (include "shardiff.coordinator.args" .) "env" (include "shardiff.coordinator.env" .) "container" (dict "readinessProbe" $probe)) | trim | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "shardiff.name" . }}-coordinator
  labels: {{- include "shardiff.labels" . | nindent 4 }}
spec:
  # Workers dial until they get through, so waiting for a probe would only delay them.
  publishNotReadyAddresses: true
  selector:
    {{- include "shardiff.selector" . | nindent 4 }}
    app.kubernetes.io/component: coordinator
  ports:
    - {name: grpc, port: 7311, targetPort: grpc}
