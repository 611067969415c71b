# With minAvailable instead, a role with one worker would keep its node from ever draining.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rarepath-assign
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: assign
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rarepath-update
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: update
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rarepath-score
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: score
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rarepath-forward
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: forward
