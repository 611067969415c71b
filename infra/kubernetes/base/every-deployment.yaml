# A patch with what the workers and the forwarder share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # A worker refuses to join one with other settings, so a rolling update would never finish.
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      containers:
        - name: rarepath
          ports:
            - name: metrics
              containerPort: 9464
          startupProbe:
            tcpSocket:
              port: metrics
            periodSeconds: 5
            failureThreshold: 36
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            timeoutSeconds: 5
          # /healthz also fails while a server is away, which a restart does not mend: wait 10 min.
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
            periodSeconds: 30
            failureThreshold: 20
