{{/* Short enough that a worker pod's host name, which adds "-worker-" and an index, is valid. */}}
{{- define "shardiff.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if or (gt (len $name) 48) (not (regexMatch "^[a-z]" $name)) -}}
diff-{{ trunc 34 $name }}-{{ sha256sum .Release.Name | trunc 8 }}
{{- else -}}
{{ $name }}
{{- end -}}
{{- end }}

{{- define "shardiff.selector" -}}
app.kubernetes.io/name: shardiff
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "shardiff.labels" -}}
{{ include "shardiff.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "shardiff.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (ternary (include "shardiff.name" .) "default" .Values.serviceAccount.create) }}
{{- end }}

{{/* An argument that arrives as it is: Kubernetes would expand $(NAME), and turn $$ into $. */}}
{{- define "shardiff.argument" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{/* A value as text. Printed plainly, the number 1000000 would be 1e+06. */}}
{{- define "shardiff.text" -}}
{{- if kindIs "string" . }}{{ . }}
{{- else if kindIs "slice" . }}{{ join "," . }}
{{- else }}{{ toJson . }}
{{- end }}
{{- end }}

{{/* The arguments for a map of options. */}}
{{- define "shardiff.options" -}}
{{- range $name, $value := . }}
{{- if kindIs "bool" $value }}
{{- if $value }}
- --{{ $name }}
{{- end }}
{{- else if kindIs "map" $value }}
{{- range $key, $item := $value }}
- {{ printf "--%s=%s=%s" $name $key (include "shardiff.text" $item) | include "shardiff.argument" }}
{{- end }}
{{- else if not (kindIs "invalid" $value) }}
{{- range $item := ternary $value (list $value) (kindIs "slice" $value) }}
- {{ printf "--%s=%s" $name (include "shardiff.text" $item) | include "shardiff.argument" }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
What the two Jobs share: their time limits and their pod template.
It takes "root", "role", the role's own "args" and "env" as YAML lists, and more fields for its "container".
*/}}
{{- define "shardiff.job" -}}
{{- $values := .root.Values }}
{{- $own := get $values .role }}
{{- $suite := ternary ($values.suite | default dict) dict (eq .role "coordinator") }}
{{- range $field := list "activeDeadlineSeconds" "ttlSecondsAfterFinished" }}
{{- if not (kindIs "invalid" (index $values $field)) }}
{{ $field }}: {{ index $values $field | int64 }}
{{- end }}
{{- end }}
template:
  metadata:
    labels:
      {{- include "shardiff.labels" .root | nindent 6 }}
      app.kubernetes.io/component: {{ .role }}
      {{- with $values.podLabels }}{{ toYaml . | nindent 6 }}{{ end }}
    annotations: {{- toYaml $values.podAnnotations | nindent 6 }}
  spec:
    restartPolicy: Never
    serviceAccountName: {{ include "shardiff.serviceAccount" .root | quote }}
    automountServiceAccountToken: false
    # A Service named shardiff-source would otherwise set SHARDIFF_SOURCE_PORT.
    enableServiceLinks: false
    securityContext: {{- toYaml $values.podSecurityContext | nindent 6 }}
    {{- range $field, $value := pick $own "nodeSelector" "tolerations" "affinity" | merge (dict "imagePullSecrets" $values.image.pullSecrets) }}
    {{- with $value }}
    {{ $field }}: {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- end }}
    containers:
      - name: {{ .role }}
        image: "{{ $values.image.repository }}:{{ include "shardiff.text" ($values.image.tag | default .root.Chart.AppVersion) }}"
        imagePullPolicy: {{ $values.image.pullPolicy }}
        args:
          - {{ if or $suite.enabled $suite.file }}suite{{ else }}{{ .role }}{{ end }}
          - --log-format={{ $values.log.format }}
          - --log-level={{ $values.log.level }}
          {{- if $values.metrics.enabled }}
          - --metrics-listen=:9090
          {{- end }}
          {{- .args | trim | nindent 10 }}
        env:
          - name: SHARDIFF_TOKEN
            valueFrom:
              secretKeyRef:
                name: {{ $values.token.existingSecret | default (printf "%s-token" (include "shardiff.name" .root)) | quote }}
                key: {{ $values.token.key | quote }}
          {{- .env | trim | nindent 10 }}
          {{- with $values.env }}{{ toYaml . | nindent 10 }}{{ end }}
        envFrom:
          {{- range $role, $secret := $values.credentials }}
          {{- if $secret }}
          - prefix: SHARDIFF_{{ upper $role }}_
            secretRef: {name: {{ quote $secret }}}
          {{- end }}
          {{- end }}
          {{- with $values.envFrom }}{{ toYaml . | nindent 10 }}{{ end }}
        ports:
          {{- if eq .role "coordinator" }}
          - {name: grpc, containerPort: 7311}
          {{- end }}
          {{- if $values.metrics.enabled }}
          - {name: metrics, containerPort: 9090}
          {{- end }}
        {{- with .container }}{{ toYaml . | nindent 8 }}{{ end }}
        terminationMessagePolicy: FallbackToLogsOnError
        resources: {{- toYaml $own.resources | nindent 10 }}
        securityContext:
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: spill, mountPath: /tmp}
          {{- if $values.tls.existingSecret }}
          - {name: tls, mountPath: /etc/shardiff/tls, readOnly: true}
          {{- end }}
          {{- if $suite.file }}
          - {name: shardiff-suite, mountPath: /etc/shardiff/suite, readOnly: true}
          {{- end }}
          {{- with $values.volumeMounts }}{{ toYaml . | nindent 10 }}{{ end }}
    volumes:
      - name: spill
        {{- $values.spill | default (dict "emptyDir" dict) | toYaml | nindent 8 }}
      {{- with $values.tls.existingSecret }}
      - name: tls
        secret:
          secretName: {{ quote . }}
          {{- if eq $.role "worker" }}
          items: [{key: ca.crt, path: ca.crt}]
          {{- end }}
      {{- end }}
      {{- if $suite.file }}
      - name: shardiff-suite
        configMap: {name: {{ include "shardiff.name" .root }}-suite}
      {{- end }}
      {{- with $values.volumes }}{{ toYaml . | nindent 6 }}{{ end }}
{{- end }}
