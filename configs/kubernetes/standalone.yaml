# The router as a Deployment of its own, in front of subgraphs that have their own Services.
#   kubectl create configmap router-supergraph --from-file=supergraph.graphql=super.graphql
#   kubectl apply -f configs/kubernetes/standalone.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: router
data:
  router.yaml: |
    supergraph:
      listen: 0.0.0.0:4000
      shutdown_delay: 5s
      connection_shutdown_timeout: 30s
    health_check:
      listen: 0.0.0.0:8088
    telemetry:
      exporters:
        metrics:
          prometheus: {enabled: true, listen: "0.0.0.0:9090"}
---
apiVersion: v1
kind: Service
metadata:
  name: router
spec:
  selector: {app.kubernetes.io/name: router}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: router
spec:
  # No replicas here: applying this file again would undo the autoscaler's choice.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {app.kubernetes.io/name: router}
  template:
    metadata:
      labels: {app.kubernetes.io/name: router}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      # More than shutdown_delay and connection_shutdown_timeout together.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: router}
      containers:
        - name: router
          image: router:0.2.0
          args:
            - --supergraph=/etc/router/supergraph.graphql
            - --config=/etc/router/router.yaml
            - --hot-reload
          ports:
            - {name: http, containerPort: 4000}
            - {name: health, containerPort: 8088}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: "/health?live", port: health}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: "/health?live", port: health}
            timeoutSeconds: 3
          readinessProbe:
            httpGet: {path: "/health?ready", port: health}
            periodSeconds: 2
            timeoutSeconds: 2
          # The number of workers and the memory budget follow the limits.
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Without subPath, which would hide a ConfigMap's updates.
          volumeMounts:
            - {name: router, mountPath: /etc/router, readOnly: true}
            - {name: router-tmp, mountPath: /tmp}
      volumes:
        - name: router
          projected:
            sources:
              - configMap: {name: router}
              - configMap: {name: router-supergraph}
        # Uploaded files wait here, up to preview_file_uploads.spool.max_size.
        - {name: router-tmp, emptyDir: {}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: router
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: router}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: router
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: router}
