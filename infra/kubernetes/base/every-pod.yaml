# A patch with what all pods share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # Or a Service named rarepath-metrics would set RAREPATH_METRICS_PORT.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: rarepath
          image: rarepath:0.3.0
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cache # for compiled kernels
              mountPath: /home/rarepath/.cache
            - name: tmp
              mountPath: /tmp
            - name: certificates
              mountPath: /etc/rarepath
              readOnly: true
          envFrom:
            - configMapRef:
                name: rarepath
            - secretRef:
                name: rarepath-credentials
                optional: true
      volumes:
        - name: cache
          emptyDir:
            sizeLimit: 256Mi
        - name: tmp
          emptyDir:
            sizeLimit: 256Mi
        - name: certificates
          secret:
            secretName: rarepath-certificates
            optional: true
            defaultMode: 0440
