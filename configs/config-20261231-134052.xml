<config>
  <!-- Ada's desktop -->
  <user v='Ada'/>
  <team v='7'/>
  <assignment-servers v='http://127.0.0.1:1'/>
  <trust-root v='root.pem'/>
  <checkpoint v='7'/>
  <slot id='0' type='CPU'/>
</config>
