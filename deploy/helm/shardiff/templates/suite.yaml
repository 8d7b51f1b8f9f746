{{- with (.Values.suite).file -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "shardiff.name" $ }}-suite
  labels: {{- include "shardiff.labels" $ | nindent 4 }}
data:
  suite.toml: {{ toJson . }}
{{- end }}
