# The console, beside the keeper of the history that it reads. It listens on the pod's loopback,
# so nothing in the cluster reaches it except through:
#
#   kubectl port-forward deployment/rarepath-console 8765
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rarepath-history
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 12Gi} # the history keeps at most 10 GB
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rarepath-console
spec:
  # A history has one keeper.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/component: console
  template:
    metadata:
      labels:
        app.kubernetes.io/component: console
      annotations:
        kubectl.kubernetes.io/default-container: rarepath
    spec:
      containers:
        - name: rarepath
          args: [serve, --live, --history, /var/lib/rarepath/history]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 2Gi}
          readinessProbe:
            exec:
              command: [python, -c, "import socket; socket.create_connection(('127.0.0.1', 8765), 4)"]
            timeoutSeconds: 5
          volumeMounts:
            - {name: history, mountPath: /var/lib/rarepath}
        # every-pod.yaml patches only the container named rarepath, so this one repeats it.
        - name: history
          image: rarepath:0.3.0
          args: [history, /var/lib/rarepath/history]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1536Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: history, mountPath: /var/lib/rarepath}
            - {name: cache, mountPath: /home/rarepath/.cache}
            - {name: tmp, mountPath: /tmp}
            - {name: certificates, mountPath: /etc/rarepath, readOnly: true}
          envFrom:
            - configMapRef:
                name: rarepath
            - secretRef:
                name: rarepath-credentials
                optional: true
      volumes:
        - name: history
          persistentVolumeClaim:
            claimName: rarepath-history
