image:
  repository: router
  tag: ""                     # the chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# The supergraph. Set exactly one.
supergraphFile: ""            # its text: --set-file supergraphFile=super.graphql
supergraphConfigMap: ""       # a ConfigMap of your own with the key supergraph.graphql
supergraphUrl: ""             # an http(s) URL, which the router polls; the chart keeps it in a Secret
supergraphUrlSecret: ""       # a Secret of your own with such a URL under the key supergraph-url

router:
  args: [--hot-reload]
  # router.yaml. The container's ports and probes follow the three listen addresses and the two paths.
  configuration:
    supergraph:
      listen: 0.0.0.0:4000
      shutdown_delay: 5s
      connection_shutdown_timeout: 30s
    health_check:
      listen: 0.0.0.0:8088
    telemetry:
      exporters:
        metrics:
          prometheus:
            enabled: true
            listen: 0.0.0.0:9090

# Keep it above shutdown_delay and connection_shutdown_timeout together.
terminationGracePeriodSeconds: 45

# The number of workers and the memory budget follow the limits.
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {cpu: "2", memory: 512Mi}

replicaCount: 2               # without autoscaling
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 80
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

service:
  type: ClusterIP
  port: 80
  annotations: {}

# For the Prometheus Operator. Without it, pods carry prometheus.io annotations.
podMonitor:
  enabled: false
  labels: {}

# Secrets reach the config as ${env.NAME} or ${file.PATH}. A mount at /tmp replaces the emptyDir for uploaded files.
extraEnvVars: []
extraVolumes: []
extraVolumeMounts: []

# Subgraphs in the router's pod go here, with `restartPolicy: Always`, so that they outlive its drain.
initContainers: []

serviceAccountName: ""
podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: [] # if empty, pods prefer different nodes
