{{- $config := .Values.router.configuration }}
{{- $health := $config.health_check | default dict }}
{{- $healthPath := $health.path | default "/health" }}
{{- $metrics := include "router.metrics" . | fromYaml }}
{{- if eq (toString $health.enabled) "false" }}
{{- fail "router.configuration.health_check.enabled must stay on: the probes need it" }}
{{- end }}
{{- $ports := include "router.ports" . | fromYaml }}
{{- $urlSecret := ternary (include "router.name" .) .Values.supergraphUrlSecret (not (empty .Values.supergraphUrl)) }}
{{- /* A new config rolls the pods, since some settings are read only at start. A new supergraph does not. */}}
{{- $annotations := dict "checksum/config" (toYaml $config | sha256sum) }}
{{- if not (or (has "--hot-reload" .Values.router.args) (has "--hr" .Values.router.args)) }}
{{- $_ := set $annotations "checksum/supergraph" (sha256sum .Values.supergraphFile) }}
{{- end }}
{{- with .Values.supergraphUrl }}
{{- $_ := set $annotations "checksum/supergraph-url" (sha256sum .) }}
{{- end }}
{{- if $metrics }}
{{- if not .Values.podMonitor.enabled }}
{{- $_ := set $annotations "prometheus.io/scrape" "true" }}
{{- $_ := set $annotations "prometheus.io/port" (toString $metrics.port) }}
{{- $_ := set $annotations "prometheus.io/path" $metrics.path }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "router.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "router.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "router.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict) .Values.podAnnotations $annotations | toYaml | nindent 8 }}
    spec:
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "initContainers" }}
      {{- if get $.Values $key }}
      {{- pick $.Values $key | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "router.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: router
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- if not $urlSecret }}
            - --supergraph=/etc/router/supergraph.graphql
            {{- end }}
            - --config=/etc/router/router.yaml
            {{- range .Values.router.args }}
            - {{ quote . }}
            {{- end }}
          {{- if or $urlSecret .Values.extraEnvVars }}
          env:
            {{- with $urlSecret }}
            - name: APOLLO_ROUTER_SUPERGRAPH_URLS
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: supergraph-url}
            {{- end }}
            {{- with .Values.extraEnvVars }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            {{- range $listener, $port := $ports }}
            {{- if eq $listener $port.name }}
            - {name: {{ $port.name }}, containerPort: {{ $port.containerPort }}}
            {{- end }}
            {{- end }}
          startupProbe:
            httpGet: {path: "{{ $healthPath }}?live", port: {{ $ports.health.name }}}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: "{{ $healthPath }}?live", port: {{ $ports.health.name }}}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: "{{ $healthPath }}?ready", port: {{ $ports.health.name }}}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: router, mountPath: /etc/router, readOnly: true}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
            {{- $needsTmp := true }}
            {{- range .Values.extraVolumeMounts }}
            {{- $needsTmp = and $needsTmp (ne (clean .mountPath) "/tmp") }}
            {{- end }}
            {{- if $needsTmp }}
            - {name: router-tmp, mountPath: /tmp}
            {{- end }}
      volumes:
        - name: router
          projected:
            sources:
              - configMap: {name: {{ include "router.name" . }}}
              {{- with .Values.supergraphConfigMap }}
              - configMap:
                  name: {{ quote . }}
                  items: [{key: supergraph.graphql, path: supergraph.graphql}]
              {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        {{- if $needsTmp }}
        - {name: router-tmp, emptyDir: {}}
        {{- end }}
