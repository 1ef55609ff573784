<config>
  <!-- Pleat applies this file as soon as you save it. "pleatctl status" shows a mistake. -->

  <!-- Who gets the credit. -->
  <user v='Anonymous'/>
  <team v='0'/>

  <!-- The lab to fold for. Pleat contacts nobody until both are set; "pleatctl join" sets them for you.
  <assignment-servers v='https://lab.example:8443'/>
  <trust-root v='root.pem'/>
  -->

  <!-- With no <slot>, each GPU gets one. docs/configuration.md lists every option. -->
</config>
