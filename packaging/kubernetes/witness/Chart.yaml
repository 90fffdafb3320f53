apiVersion: v2
name: witness
description: Tells what changed inside a process between two deploys
type: application
version: 0.1.0
appVersion: 0.1.0
# appArmorProfile is a field from 1.30.
kubeVersion: ">=1.30.0-0"
