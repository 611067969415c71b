# No number of replicas is set, so that applying this again does not undo any scaling.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rarepath-assign
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: assign
  template:
    metadata:
      labels:
        app.kubernetes.io/component: assign
    spec:
      containers:
        - name: rarepath
          args: [run, --role, assign]
          resources:
            requests: {cpu: 500m, memory: 768Mi}
            limits: {memory: 1536Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rarepath-update
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: update
  template:
    metadata:
      labels:
        app.kubernetes.io/component: update
    spec:
      containers:
        - name: rarepath
          args: [run, --role, update]
          resources:
            requests: {cpu: 500m, memory: 768Mi}
            limits: {memory: 1536Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rarepath-score
spec:
  selector:
    matchLabels:
      app.kubernetes.io/component: score
  template:
    metadata:
      labels:
        app.kubernetes.io/component: score
    spec:
      containers:
        - name: rarepath
          args: [run, --role, score]
          resources:
            requests: {cpu: 500m, memory: 768Mi}
            limits: {memory: 1536Mi}
