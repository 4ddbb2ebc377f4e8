{{- if eq (empty .Values.supergraphFile) (empty .Values.supergraphConfigMap) }}
{{- fail "Set exactly one of supergraphFile (--set-file supergraphFile=super.graphql) and supergraphConfigMap" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "router.metadata" . | nindent 2 }}
data:
  router.yaml: |
    {{- toYaml .Values.router.configuration | nindent 4 }}
  {{- with .Values.supergraphFile }}
  {{- /* Quoted, since a block cannot hold a byte order mark or a carriage return. */}}
  supergraph.graphql: {{ quote . }}
  {{- end }}
