# Each role scales on the lag of the topic that it reads, as the workers report it to Prometheus.
# KEDA aims at one worker for each `threshold` of lag. Workers beyond the 12 partitions would idle.
# The queries name Kubernetes' namespace, so that another installation's lag does not count. An
# overlay for another namespace must replace it, as docs/kubernetes.md shows.
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: rarepath-assign
spec:
  scaleTargetRef:
    name: rarepath-assign
  minReplicaCount: 1
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change moves partitions, which pauses the role for a moment.
        scaleUp:
          stabilizationWindowSeconds: 60
        scaleDown:
          stabilizationWindowSeconds: 900
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: max(rarepath_lag{namespace="default", job="rarepath", topic="connections"})
        threshold: "200000" # messages
        ignoreNullValues: "false" # a missing figure must not pass for no lag
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: rarepath-update
spec:
  scaleTargetRef:
    name: rarepath-update
  minReplicaCount: 1
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change moves partitions, which pauses the role for a moment.
        scaleUp:
          stabilizationWindowSeconds: 60
        scaleDown:
          stabilizationWindowSeconds: 900
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: max(rarepath_lag{namespace="default", job="rarepath", topic="states"})
        threshold: "500" # blocks
        ignoreNullValues: "false" # a missing figure must not pass for no lag
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: rarepath-score
spec:
  scaleTargetRef:
    name: rarepath-score
  minReplicaCount: 1
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change moves partitions, which pauses the role for a moment.
        scaleUp:
          stabilizationWindowSeconds: 60
        scaleDown:
          stabilizationWindowSeconds: 900
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: max(rarepath_lag{namespace="default", job="rarepath", topic="trajectories"})
        threshold: "500" # blocks
        ignoreNullValues: "false" # a missing figure must not pass for no lag
