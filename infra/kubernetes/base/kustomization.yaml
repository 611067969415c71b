# rarepath on servers of your own: Kafka and Redis are not included. See docs/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      app.kubernetes.io/name: rarepath
    includeSelectors: true
resources:
  - init.yaml
  - workers.yaml
  - forward.yaml
  - console.yaml
  - disruption-budgets.yaml
patches:
  - path: every-pod.yaml
    target:
      kind: Deployment|Job
  - path: every-deployment.yaml
    target:
      kind: Deployment
      name: rarepath-(assign|update|score|forward)
configMapGenerator:
  - name: rarepath
    literals:
      - RAREPATH_KAFKA=kafka:9092
      - RAREPATH_REDIS=redis://redis:6379/0
      - RAREPATH_LOG_JSON=true
      - RAREPATH_METRICS_HOST=0.0.0.0
      - RAREPATH_METRICS_PORT=9464
