{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "shardiff.name" . }}
  labels: {{- include "shardiff.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "shardiff.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7311}]
      from:
        - podSelector:
            matchLabels:
              {{- include "shardiff.selector" . | nindent 14 }}
              app.kubernetes.io/component: worker
    {{- if .Values.metrics.enabled }}
    - ports: [{port: 9090}]
      from: {{- toYaml .Values.networkPolicy.metricsFrom | nindent 8 }}
    {{- end }}
{{- end }}
