# The router in one pod with the demo's Ruby and Perl subgraphs. Needs Kubernetes 1.29 or later.
#   kubectl create configmap shop-supergraph --from-file=configs/demo/supergraph.graphql
#   kubectl apply -f configs/kubernetes/sidecar.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-router
data:
  router.yaml: |
    supergraph:
      listen: 0.0.0.0:4000
      shutdown_delay: 5s
      connection_shutdown_timeout: 30s
    health_check:
      listen: 0.0.0.0:8088
    subscription:
      mode:
        passthrough:
          subgraphs:
            products: {protocol: actioncable}
    telemetry:
      exporters:
        metrics:
          prometheus: {enabled: true, listen: "0.0.0.0:9090"}
---
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: {app.kubernetes.io/name: shop}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {app.kubernetes.io/name: shop}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shop}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      # More than shutdown_delay and connection_shutdown_timeout together, with time left for the subgraphs to stop.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      # An init container with `restartPolicy: Always` keeps running. The router starts only after these have passed
      # their startup probes, and they get SIGTERM only after the router has drained and exited.
      #
      # They listen on loopback, so that only the router can ask them for entities. The kubelet's own TCP probe goes
      # to the pod's address, so theirs runs inside the container.
      initContainers:
        - name: products
          image: products:demo
          restartPolicy: Always
          args: [--bind, "tcp://127.0.0.1:4001", config.ru]
          startupProbe:
            exec:
              command: [bash, -c, ": </dev/tcp/127.0.0.1/4001"]
            periodSeconds: 1
            failureThreshold: 120
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: products-tmp, mountPath: /tmp}
        - name: inventory
          image: inventory:demo
          restartPolicy: Always
          args: [--listen, "127.0.0.1:4002", app.psgi]
          startupProbe:
            exec:
              command: [bash, -c, ": </dev/tcp/127.0.0.1/4002"]
            periodSeconds: 1
            failureThreshold: 120
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: inventory-tmp, mountPath: /tmp}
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
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: "1", memory: 256Mi}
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
              - configMap: {name: shop-router}
              - configMap: {name: shop-supergraph}
        # Uploaded files wait here, up to preview_file_uploads.spool.max_size.
        - {name: router-tmp, emptyDir: {}}
        # Puma and Starman keep large request bodies in files.
        - {name: products-tmp, emptyDir: {}}
        - {name: inventory-tmp, emptyDir: {}}
