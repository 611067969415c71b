apiVersion: batch/v1
kind: Job
metadata:
  name: rarepath-init
spec:
  # A Job cannot be changed, so it goes once it has finished. Running `init` again is safe.
  ttlSecondsAfterFinished: 120
  template:
    metadata:
      labels:
        app.kubernetes.io/component: init
    spec:
      restartPolicy: Never
      containers:
        - name: rarepath
          args: [init]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 1Gi}
