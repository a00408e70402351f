# Dagster's UI and daemon, which starts a Kubernetes Job for each run. Put your project's image in place of each
# placeholder, and make these Secrets first. docs/guides/bucket-and-cluster.md has the commands.
#   storage    EVALS_STORE, the AWS_* variables, EVALS_POSTGRES_URL and EVALS_REGISTRY
#   models     The variables that your models.yaml names. Only run workers get them.
#   ui         EVALS_UI_TOKEN
#   registry   Only for a private registry: made by `kubectl create secret docker-registry`
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: evals}
data:
  DOCKER_CONFIG: /registry
  EVALS_NAMESPACE: evals-pods
  EVALS_REPORTS_URL: http://127.0.0.1:3300/evals/reports
---
apiVersion: v1
kind: ConfigMap
metadata: {name: instance, namespace: evals}
data:
  dagster.yaml: |
    telemetry:
      enabled: false

    # The UI's invitation to a newsletter.
    nux:
      enabled: false

    storage:
      postgres:
        postgres_url:
          env: EVALS_POSTGRES_URL

    # The jobs `all` and `report` wait for a run of each stage, so they must leave places free for those.
    run_queue:
      dequeue_interval_seconds: 1
      max_concurrent_runs: 100
      tag_concurrency_limits:
        - {key: evals/chain, limit: 4}

    run_monitoring:
      enabled: true
      poll_interval_seconds: 15
      start_timeout_seconds: 600

    run_launcher:
      module: dagster_k8s
      class: K8sRunLauncher
      config:
        job_namespace: evals
        service_account_name: worker
        instance_config_map: instance
        dagster_home: /dagster
        env_config_maps: [settings]
        env_secrets: [storage, models]
        image_pull_policy: IfNotPresent
        image_pull_secrets: [{name: registry}]
        volumes:
          - name: registry
            secret: {secretName: registry, optional: true, items: [{key: .dockerconfigjson, path: config.json}]}
        volume_mounts: [{name: registry, mountPath: /registry}]
        resources:
          requests: {cpu: 500m, memory: 512Mi}
        security_context:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
        run_k8s_config:
          # Time for a terminated run to store its replies and remove its agents' pods.
          pod_spec_config: {termination_grace_period_seconds: 60}
        # A run's tags may ask for more memory or processor time, and change nothing else of its pod.
        only_allow_user_defined_k8s_config_fields:
          container_config: {resources: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: dagster, namespace: evals}
spec:
  # There must never be two daemons.
  replicas: 1
  strategy: {type: Recreate}
  # The first pull of the image, and then the startup probe's ten minutes.
  progressDeadlineSeconds: 1200
  selector:
    matchLabels: {app.kubernetes.io/name: evals}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evals}
    spec:
      serviceAccountName: dagster
      imagePullSecrets: [{name: registry}]
      containers:
        - name: dagster
          image: PROJECT_IMAGE
          imagePullPolicy: IfNotPresent
          # On the pod's loopback, which only `kubectl port-forward` reaches.
          command: [evals, ui, --port, "3300"]
          env:
            # Dagster starts run workers from this image.
            - name: DAGSTER_CURRENT_IMAGE
              value: PROJECT_IMAGE
          envFrom:
            - configMapRef: {name: settings}
            - secretRef: {name: storage}
            - secretRef: {name: ui}
          volumeMounts:
            - {name: instance, mountPath: /dagster/dagster.yaml, subPath: dagster.yaml}
            - {name: registry, mountPath: /registry}
          startupProbe:
            exec:
              command: [python, -c, "from http.client import HTTPConnection as C; c = C('127.0.0.1', 3300); c.request('GET', '/'); c.getresponse()"]
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          resources:
            requests: {cpu: 500m, memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: instance
          configMap: {name: instance}
        - name: registry
          secret: {secretName: registry, optional: true, items: [{key: .dockerconfigjson, path: config.json}]}
