{{- if not .Values.token.existingSecret }}
{{- $name := printf "%s-token" (include "shardiff.name" .) }}
{{- /* An upgrade keeps the token that the running pods have. */}}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $name | dig "data" .Values.token.key "" -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "shardiff.labels" . | nindent 4 }}
data:
  {{ .Values.token.key | quote }}: {{ $kept | default (randAlphaNum 48 | b64enc) }}
{{- end }}
