# Apply this to a cluster whose Region has an impersonatorSecret, once you have edited the names below.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: regiond-impersonator
  namespace: kube-system
---
# Kubernetes fills this in with the key token.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: regiond-impersonator
  namespace: kube-system
  annotations:
    kubernetes.io/service-account.name: regiond-impersonator
---
# The token can do all that these users and groups can. A caller needs its name and every one of its
# groups to be listed. Without resourceNames, the token would be as good as a cluster admin's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: regiond-impersonator
rules:
- apiGroups: [""]
  resources: [users]
  resourceNames: [ann, "peer:hub:ann"]
  verbs: [impersonate]
- apiGroups: [""]
  resources: [groups]
  resourceNames: [ml-team, "peer:hub:ml-team", "regiond:viewer", "regiond:provisioner", "regiond:admin"]
  verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: regiond-impersonator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: regiond-impersonator}
subjects:
- {kind: ServiceAccount, name: regiond-impersonator, namespace: kube-system}
