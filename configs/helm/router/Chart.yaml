apiVersion: v2
name: router
description: An Apollo Federation gateway
type: application
version: 0.1.0
appVersion: 0.1.0
