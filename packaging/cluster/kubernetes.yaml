# Folds a project's units on four GPUs until there are no more. Put the image of the Containerfile and the project's
# URL below, then:
#
#   kubectl create configmap pleat-project --from-file=root.pem
#   kubectl apply -f kubernetes.yaml
#
# A pod that is evicted or deleted hands its units back, and another continues them.
apiVersion: batch/v1
kind: Job
metadata:
  name: pleat
spec:
  parallelism: 4
  backoffLimit: 20
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
      # A bad option does not mend itself.
      - action: FailJob
        onExitCodes: {containerName: pleat, operator: In, values: [2]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pleat}
    spec:
      restartPolicy: Never
      # Longer than hand-back-timeout and max-shutdown-wait together.
      terminationGracePeriodSeconds: 150
      automountServiceAccountToken: false
      # A Service named pleat would otherwise set PLEAT_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10050
        fsGroup: 10050
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pleat
          image: registry.example/pleat:latest
          # To a Job only 0 is success, and that ends it. So "no work is left" becomes 0, and an eviction does not.
          command:
            - bash
            - -c
            - |
              pleatd & daemon=$!
              trap 'stopped=143; kill $daemon' TERM
              while kill -0 $daemon 2>/dev/null; do wait $daemon; done
              wait $daemon; code=$?
              case $code in 3) exit 0 ;; 0) exit ${stopped:-0} ;; *) exit $code ;; esac
          env:
            - {name: PLEAT_ASSIGNMENT_SERVERS, value: "https://lab.example:8443"}
            - {name: PLEAT_TRUST_ROOT, value: /etc/pleat-project/root.pem}
            - {name: PLEAT_EXIT_WHEN_DONE, value: "true"}
            - {name: PLEAT_EXIT_WHEN_NO_WORK, value: "true"}
            - {name: PLEAT_NO_WORK_WAIT, value: 5m}
            - {name: PLEAT_HAND_BACK_ON_EXIT, value: "true"}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/pleat}
            - {name: tmp, mountPath: /tmp}
            - {name: project, mountPath: /etc/pleat-project, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: project, configMap: {name: pleat-project}}
