apiVersion: apps/v1
kind: Deployment
metadata:
  name: rarepath-forward
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: forward
  template:
    metadata:
      labels:
        app.kubernetes.io/component: forward
    spec:
      containers:
        - name: rarepath
          args: [forward]
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 512Mi}
          env:
            - name: RAREPATH_TO
              valueFrom:
                secretKeyRef:
                  name: rarepath-destinations
                  key: to
