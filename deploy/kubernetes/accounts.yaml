# The namespaces, accounts and rights. docs/guides/bucket-and-cluster.md says how to use this directory.

# Dagster and its run workers, which hold the keys.
apiVersion: v1
kind: Namespace
metadata:
  name: evals
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
# Agents, checks and terminal tasks. It holds no key. docs/reference/pods.md says what runs under a stricter level.
apiVersion: v1
kind: Namespace
metadata:
  name: evals-pods
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: dagster, namespace: evals}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: worker, namespace: evals}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: launch-runs, namespace: evals}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, list]}
  - {apiGroups: [batch], resources: [jobs/status], verbs: [get]}
  # To say why a worker did not start, or died.
  - {apiGroups: [""], resources: [events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: launch-runs, namespace: evals}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: launch-runs}
subjects:
  - {kind: ServiceAccount, name: dagster, namespace: evals}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: terminate-runs, namespace: evals}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: terminate-runs, namespace: evals}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: terminate-runs}
subjects:
  - {kind: ServiceAccount, name: dagster, namespace: evals}
  # A run of the job `all` that is terminated terminates its stage.
  - {kind: ServiceAccount, name: worker, namespace: evals}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: evals-pods, namespace: evals-pods}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [pods/ephemeralcontainers], verbs: [patch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: evals-pods, namespace: evals-pods}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: evals-pods}
subjects:
  - {kind: ServiceAccount, name: worker, namespace: evals}
