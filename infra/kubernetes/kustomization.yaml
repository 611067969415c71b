# Everything, for a cluster with KEDA and Prometheus. Without them, use base alone.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
  - scaling.yaml
